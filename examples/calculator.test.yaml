agent: calculator.yaml
recording: calculator.recording.json
cases:
  - name: multiplies with the tool
    input: What is 1234 * 5678? Use the tool.
    expect:
      calls: [{ tool: calculate, arguments: { expression: 1234 * 5678 } }]
      output: { contains: ["7006652"] }
