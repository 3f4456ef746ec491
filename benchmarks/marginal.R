# Rscript marginal.R DATA FORMULA FAMILY REPEATS prints the log likelihood, and the least CPU seconds of a fit with its
# standard errors. A normal response goes to lme4, and any other to glmmTMB.
suppressMessages({
  library(lme4)
  library(glmmTMB)
})
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
formula <- as.formula(arguments[2])
fit <- function() {
  if (arguments[3] == "normal") lmer(formula, data, REML = FALSE) else glmmTMB(formula, data, family = arguments[3])
}
seconds <- Inf
for (i in seq_len(as.integer(arguments[4]))) {
  used <- system.time(vcov(model <- fit()))
  seconds <- min(seconds, used[["user.self"]] + used[["sys.self"]])
}
cat(format(c(logLik(model), seconds), digits = 12))
