# Reads the task, runs the tests, and fixes the bug.
cat TASK.txt top-words.sh
sh test.sh
sed -i "s/^tr /tr A-Z a-z | tr /" top-words.sh
sh test.sh
