.PHONY: probes proto
probes: ## Compile the probes and the C library
	python3 tools/compile.py

proto: ## Generate observer/v1 from proto/
	tools/generate_proto.sh
