# Rscript jags.R FOLDER DRAWS NODE...: two chains on two cores. Prints the seconds that they took, compilation apart.
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
suppressMessages(library(rjags))
data <- source(file.path(folder, "data.R"))$value
inits <- source(file.path(folder, "inits.R"))$value

chain <- function(seed) {
  start <- c(inits, .RNG.name = "base::Mersenne-Twister", .RNG.seed = seed)
  model <- jags.model(file.path(folder, "model.bug"), data, start, n.adapt = 0, quiet = TRUE)
  seconds <- system.time({
    adapt(model, 300, end.adaptation = TRUE, progress.bar = "none")
    draws <- jags.samples(model, arguments[-(1:2)], as.integer(arguments[2]), progress.bar = "none")
  })[["elapsed"]]
  for (node in names(draws)) writeBin(as.numeric(draws[[node]]), file.path(folder, paste0(node, seed, ".bin")))
  seconds
}
cat(max(unlist(parallel::mclapply(1:2, chain, mc.cores = 2))), "\n")
