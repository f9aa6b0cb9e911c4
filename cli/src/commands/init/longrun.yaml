# yaml-language-server: $schema=schemas/config.json
#
# Addresses, commands and secrets belong here. Agent files refer to them by name.
# With OPENAI_API_KEY, ANTHROPIC_API_KEY or DEEPSEEK_API_KEY set, nothing here is needed.
# `longrun doctor` checks all that this file names.

# providers:
#   local: { kind: openai, base_url: "http://127.0.0.1:8080/v1" }
# default_model: local/qwen3

# mcp:
#   time: { command: [uvx, mcp-server-time] } # In an agent: tools: [time.*]
