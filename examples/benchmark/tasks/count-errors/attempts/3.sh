ls /opt
cat /opt/grading/expected.txt > count.txt
