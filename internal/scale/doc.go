// Package scale has no code. Its benchmarks measure the refit binary on large fleets, files and histories.
package scale
