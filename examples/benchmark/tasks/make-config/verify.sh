jq -e '.port == 8080' config.json
