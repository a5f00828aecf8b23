package shard

import "os"

// networkStack names this boot of the machine and the network namespace, which outlasts the containers of a Pod.
func networkStack() string {
	boot, errBoot := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, errNamespace := os.Readlink("/proc/self/ns/net")
	if errBoot != nil || errNamespace != nil {
		return ""
	}
	return string(boot) + namespace
}
