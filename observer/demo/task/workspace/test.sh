failed=0

check() {
  actual=$(echo "$2" | sh top-words.sh "$1" | tr '\n' ' ')
  [ "$actual" = "$3 " ] && return
  echo "FAILED: '$2' gave '$actual', not '$3'"
  failed=1
}

check 1 'one two two' 'two=2'
check 2 'to be, or not to be' 'be=2 to=2'
check 2 'The cat saw the Cat and THE dog' 'the=3 cat=2'
exit $failed
