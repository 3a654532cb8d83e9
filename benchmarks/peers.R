# Usage: Rscript peers.R JOB FOLDER. FOLDER holds one file of doubles for each column.
suppressMessages({library(mgcv); library(jsonlite)})
args <- commandArgs(trailingOnly = TRUE)
files <- list.files(args[2], full.names = TRUE)
d <- as.data.frame(setNames(lapply(files, function(f) readBin(f, "double", file.size(f) / 8)), basename(files)))
grid <- data.frame(x = seq(0, 1, length.out = 200))

timed <- function(work) {
  once <- function() { start <- Sys.time(); work(); as.numeric(Sys.time() - start, units = "secs") }
  first <- once()
  if (first > 8) return(first)
  median(replicate(max(1, min(50, floor(2 / first))), once()))
}
banded <- function(fit) predict(fit, grid, se.fit = TRUE)

# Each replicate's estimate and standard error at its own x.
replicates <- function(fit) {
  parts <- lapply(split(d, d$replicate), function(one) predict(fit(one), se.fit = TRUE))
  list(estimate = unname(unlist(lapply(parts, `[[`, "fit"))), se = unname(unlist(lapply(parts, `[[`, "se.fit"))))
}

# Each replicate's fit to its rows that have a y, at its rows that have none.
judged <- function(k) {
  parts <- lapply(split(d, d$replicate), function(one) {
    seen <- one[!is.na(one$y), ]
    size <- min(k, length(unique(seen$x)), nrow(seen) - 1)
    predict(gam(y ~ s(x, k = size), data = seen, method = "REML"), one[is.na(one$y), ], se.fit = TRUE)
  })
  list(estimate = unname(unlist(lapply(parts, `[[`, "fit"))), se = unname(unlist(lapply(parts, `[[`, "se.fit"))))
}

# For each replicate, whether a 95% simultaneous band for the slope is anywhere below zero, and above.
slopes <- function() unname(lapply(split(d, d$replicate), function(one) {
  fit <- gam(y ~ s(x), data = one, method = "REML")
  at <- seq(min(one$x), max(one$x), length.out = 100)
  rows <- function(x) predict(fit, data.frame(x = x), type = "lpmatrix")
  design <- (rows(at + 1e-5) - rows(at - 1e-5)) / 2e-5
  covariance <- vcov(fit, unconditional = TRUE)
  se <- sqrt(rowSums((design %*% covariance) * design))
  errors <- design %*% t(rmvn(2000, 0 * coef(fit), covariance))
  z <- drop(design %*% coef(fit)) / se / quantile(apply(abs(errors / se), 2, max), 0.95)
  c(any(z < -1), any(z > 1))
}))

# A job may name a family after a space.
job <- strsplit(args[1], " ")[[1]]
family <- function() switch(job[2], binomial = binomial(), poisson = poisson(), negbin = nb(),
                            gamma = Gamma("log"), beta = betar(), tweedie = tw())
means <- function(k) unname(unlist(lapply(split(d, d$replicate), function(one)
  fitted(gam(y ~ s(x, k = k), family(), one, method = "REML")))))
laplace <- function(one) {
  fit <- suppressMessages(lme4::glmer(y ~ x + (1 | g), one, binomial))
  c(lme4::getME(fit, "theta"), lme4::fixef(fit)[2])
}

# Each replicate's fitted surface, at a small, a middling and a large k.
surfaces <- function(step) unname(unlist(lapply(split(d, d$replicate), function(one) {
  k <- if (job[2] == "te") min(c(5, 9, 14)[step], floor(sqrt(nrow(one) - 1))) else min(c(30, 70, 150)[step], nrow(one) - 1)
  fitted(bam(if (job[2] == "te") y ~ te(x, z, k = k) else y ~ s(x, z, k = k), data = one))
})))

each <- function(fit) unname(unlist(lapply(split(d, d$replicate), function(one) as.vector(fitted(fit(one))))))
quantile_fit <- function(form, one, share) { capture.output(fit <- qgam::qgam(form, one, qu = share)); fit }
# The usual chart: Box-Cox t, along a root of age.
chart <- function(one) {
  suppressMessages(library(gamlss))
  one <<- transform(one, u = x^0.35)
  gamlss(y ~ pb(u), ~ pb(u), ~ pb(u), ~ 1, family = BCT, data = .GlobalEnv$one, n.cyc = 50, trace = FALSE)
}
places <- function() {
  fit <- chart(d[d$out == 0, ])
  capture.output(at <- predictAll(fit, newdata = data.frame(u = d$x[d$out == 1]^0.35), data = one))
  pBCT(d$y[d$out == 1], pmax(at$mu, 1e-3), at$sigma, at$nu, at$tau)
}

result <- switch(job[1],
  scam = lapply(c(10, 20), function(k) each(function(one) scam::scam(y ~ s(x, bs = job[2], k = k), data = one))),
  scam_timed = timed(function() banded(scam::scam(y ~ s(x, bs = "mpi", k = 20), data = d))),
  qgam = lapply(list(y ~ s(x, k = 15), list(y ~ s(x, k = 15), ~ s(x))),
                function(form) each(function(one) quantile_fit(form, one, as.numeric(job[2])))),
  qgam_timed = timed(function() banded(quantile_fit(y ~ s(x, k = 20), d, 0.9))),
  gamlss = places(),
  gamlss_timed = timed(function() chart(d)),
  gamlss.data = as.list(gamlss.data::dbbmi),
  surfaces = lapply(1:3, surfaces),
  te = timed(function() bam(y ~ te(x, z, k = as.numeric(job[2])), data = d, discrete = TRUE)),
  tp = timed(function() bam(y ~ s(x, z, k = as.numeric(job[2])), data = d, discrete = TRUE)),
  means = list(means(10), means(30)),
  glmer = unname(rowMeans(sapply(split(d, d$replicate), laplace))),
  family = timed(function() banded(bam(y ~ s(x, bs = "cr", k = 40), family(), d, discrete = TRUE))),
  logistic = timed(function() bam(
    y ~ s(a, bs = "cr", k = 20) + s(b, bs = "cr", k = 20) + s(c, bs = "cr", k = 20) + s(d, bs = "cr", k = 20),
    binomial(), d, discrete = TRUE)),
  slopes = slopes(),
  k10 = judged(10),
  k40 = judged(40),
  bam = timed(function() banded(bam(y ~ s(x, bs = "cr", k = 40), data = d))),
  discrete = timed(function() banded(bam(y ~ s(x, bs = "cr", k = 40), data = d, discrete = TRUE))),
  smooth.spline = timed(function() smooth.spline(d$x, d$y, all.knots = TRUE)),
  additive = timed(function() bam(
    y ~ s(a, bs = "cr", k = 20) + s(b, bs = "cr", k = 20) + s(c, bs = "cr", k = 20) + s(d, bs = "cr", k = 20),
    data = d, discrete = TRUE)),
  loess = timed(function() loess(y ~ x, d, span = 0.2, degree = 2, statistics = "none")),
  loess_band = timed(function() predict(loess(y ~ x, d, span = 0.2, degree = 2), grid, se = TRUE)),
  accuracy = replicates(function(one) gam(y ~ s(x, k = min(40, nrow(one) - 1)), data = one, method = "REML")),
  accuracy_adaptive = replicates(function(one) gam(y ~ s(x, bs = "ad", k = if (nrow(one) > 500) 120 else 60), data = one, method = "REML")),
  ad = timed(function() banded(gam(y ~ s(x, bs = "ad", k = 40), data = d, method = "REML"))),
  scat = timed(function() banded(gam(y ~ s(x, bs = "cr", k = 40), data = d, family = scat(), method = "REML"))),
  gamm = timed(function() banded(gamm(y ~ s(x, bs = "cr", k = 40), data = d, correlation = nlme::corAR1(), method = "REML")$gam)),
  gaulss = timed(function() banded(gam(list(y ~ s(x, bs = "cr", k = 40), ~ s(x, bs = "cr", k = 20)), data = d, family = gaulss()))),
  stop("unknown job")
)
cat(toJSON(result, auto_unbox = TRUE, digits = 8), "\n")
