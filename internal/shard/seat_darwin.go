package shard

import "syscall"

// networkStack names this boot of the machine.
func networkStack() string {
	boot, _ := syscall.Sysctl("kern.bootsessionuuid") // empty if it fails
	return boot
}
