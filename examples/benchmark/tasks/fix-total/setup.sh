echo 'echo $(($1 - $2))' > total.sh
printf '%s\n' 'set -e' 'test "$(sh total.sh 2 3)" = 5' > check.sh
