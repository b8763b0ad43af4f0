grep -qx videos largest.txt
