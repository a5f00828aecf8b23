//go:build !linux

package main

import "syscall"

// childAttributes keeps a terminal's interrupt from the programs.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
