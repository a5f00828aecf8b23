package main

import "syscall"

// endWithParent keeps a terminal's interrupt from Plumb, and ends it even if the demo is killed.
var endWithParent = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
