# Prints the $1 commonest words of standard input, each with its count.
tr -cs 'A-Za-z' '\n' | sort | uniq -c | sort -k1,1nr -k2 | awk -v limit="$1" 'NR <= limit { print $2 "=" $1 }'
