description: Python and Bash, with no packages beyond the kernel's own
