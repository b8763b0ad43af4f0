grep -ci error app.log > count.txt
