printf '%s\n' logs,36 videos,810 notes,9 > sizes.csv
mkdir /solution && echo videos > /solution/largest.txt
