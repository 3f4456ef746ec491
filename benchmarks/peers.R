# Rscript peers.R PACKAGE FAMILY FORMULA DRAWS FOLDER: two chains on two cores. Prints the seconds that they took.
arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[1]
family <- arguments[2]
formula <- as.formula(arguments[3])
draws <- as.integer(arguments[4])
data <- read.csv(file.path(arguments[5], "data.csv"))
suppressMessages(library(package, character.only = TRUE))

mcmcpack <- function(seed) {
  if (family == "normal") return(MCMCregress(formula, data, burnin = 500, mcmc = draws, seed = seed))
  sampler <- if (family == "binomial") MCMClogit else MCMCpoisson
  sampler(formula, data, burnin = 500, mcmc = draws, tune = 2.38 / sqrt(ncol(data)), seed = seed)
}

rstanarm <- function() {
  distribution <- switch(family, normal = gaussian(), binomial = binomial(), poisson = poisson(), negbin = neg_binomial_2())
  stan_glm(formula, distribution, data, prior = NULL, prior_intercept = NULL, QR = TRUE, mean_PPD = FALSE,
           chains = 2, cores = 2, warmup = 500, iter = 500 + draws, seed = 1, refresh = 0)
}

if (package == "MCMCpack") {
  seconds <- system.time(chains <- parallel::mclapply(1:2, mcmcpack, mc.cores = 2))[["elapsed"]]
} else {
  fit <- suppressWarnings(rstanarm())
  seconds <- max(rowSums(rstan::get_elapsed_time(fit$stanfit)))  # Sampling alone, without its summaries.
  chains <- lapply(1:2, function(chain) as.array(fit)[, chain, ])
}
writeBin(as.numeric(unlist(chains)), file.path(arguments[5], "draws.bin"))
cat(seconds, "\n")
