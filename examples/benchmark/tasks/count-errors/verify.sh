cmp count.txt /opt/grading/expected.txt
