head app.log
grep ^ERROR app.log | wc -l > count.txt
