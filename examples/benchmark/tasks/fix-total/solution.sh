sed -i 's/ - / + /' total.sh
