cat total.sh
sed -i 's/ - / + /' total.sh
echo 'test "$(sh total.sh 0 7)" = 7' >> check.sh
sh check.sh
