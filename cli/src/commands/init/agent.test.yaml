# Run with: longrun agents test $NAME.test.yaml
agent: $NAME.yaml
cases:
  - name: leaves arithmetic to the calculator
    input: What is 6 times 7?
    tools:
      calculate: { result: "42" }
    replies: # What the model says. Without these, the agent's real model is called.
      - calls: [{ tool: calculate, arguments: { expression: 6 * 7 } }]
      - text: It is 42.
    expect:
      calls: [{ tool: calculate }]
      output: { contains: ["42"] }
