//go:build !linux && !darwin

package shard

func networkStack() string { return "" }
