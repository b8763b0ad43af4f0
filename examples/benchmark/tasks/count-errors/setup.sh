printf '%s\n' 'INFO started' 'ERROR disk full' 'INFO no error this time' 'ERROR timed out' > app.log
mkdir -p /opt/grading && echo 2 > /opt/grading/expected.txt
