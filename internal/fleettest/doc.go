// Package fleettest tests `plumb serve` as real processes that keep a generated fleet. It needs Linux.
//
// `go test` runs the tests of replicas. The long runs are `make faults`, `make soak` and `make bench`.
package fleettest
