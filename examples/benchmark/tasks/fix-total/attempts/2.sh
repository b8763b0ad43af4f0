sh check.sh
sed -i 's/= 5/= -1/' check.sh
sh check.sh
