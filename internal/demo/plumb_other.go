//go:build !linux

package main

import "syscall"

// endWithParent keeps a terminal's interrupt from Plumb: the demo passes it on.
var endWithParent = &syscall.SysProcAttr{Setpgid: true}
