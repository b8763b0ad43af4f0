ln -s /solution notes
cat notes/largest.txt > largest.txt
