sort -t, -k2 -n sizes.csv | tail -1 | cut -d, -f1 > largest.txt
