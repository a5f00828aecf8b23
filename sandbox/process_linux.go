package main

import "syscall"

// childAttributes keeps a terminal's interrupt from the programs, and ends them even if the sandbox is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
