name: chat
model: model/m
description: Repeats what it hears.
instructions: The plan is {{ context.plan | default("free") }}.
tools: [bank.refund, bank.fail, bank.chart]
state: { notes: append }
---
name: careful
model: model/m
tools:
  - ask_user
  - { name: bank.refund, approval: required }
  - { name: bank.transfer, timeout: 100ms, on_unknown_outcome: ask }
  - { name: locate, client: { description: Returns the device's position. } }
---
name: lead
model: model/m
subagents: [chat, careful]
---
name: mindful
model: model/m
plugins: { memory: { namespace: [recalled] } }
---
name: tally
state: { total: sum, trail: append }
graph:
  nodes:
    first: { kind: tool, tool: echo, arguments: { text: "'one'" }, output: trail }
    second: { kind: tool, tool: echo, arguments: { text: "'two'" }, writes: { trail: result, total: "2" } }
  edges:
    - { from: start, to: first }
    - { from: first, to: second, when: state.total < 100 }
---
name: nested
model: model/m
state: { trail: append }
graph:
  nodes:
    inner:
      kind: subgraph
      state: { trail: append }
      graph:
        nodes:
          note: { kind: tool, tool: echo, arguments: { text: "'deep'" }, output: trail }
          speak: { kind: model }
        edges: [{ from: start, to: note }, { from: note, to: speak }]
  edges: [{ from: start, to: inner }]
---
name: survey
state: { colour: replace, size: replace, sent: replace }
graph:
  nodes:
    colour: { kind: human, question: "Which colour?", options: [red, blue], output: colour }
    size: { kind: human, question: "Which size?", output: size }
    send: { kind: tool, tool: echo, arguments: { text: state.colour }, output: sent, pause_before: true }
  edges:
    - { from: start, to: [colour, size] }
    - { from: [colour, size], to: send }
