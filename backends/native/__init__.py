"""Native workers: their sysroot from Debian, the cross-compiler, QEMU, and launching on another machine."""
