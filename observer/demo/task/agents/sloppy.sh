# Fixes the bug, and makes a mess on the way.
sleep 60 >/dev/null 2>&1 &
mkdir samples
(
  ulimit -n 200
  awk 'BEGIN { for (n = 0; n < 500; n++) print "Word word" >("samples/" n) }'
)
sed -i "s/^tr /tr A-Z a-z | tr /" top-words.sh
sh test.sh
