name: teller
model: model/m
instructions: Serve the {{ context.plan | default("basic") }} plan.
tools:
  - ask_user
  - bank.balance
  - bank.fail
  - { name: bank.refund, approval: required }
  - { name: locate, client: { description: Returns the position. } }
---
name: clerk
model: model/m
---
name: keeper
model: model/m
plugins: { memory: { recent: 1 } }
---
name: lead
model: model/m
subagents: [clerk, teller]
---
name: desk
model: model/m
state: { notes: append }
graph:
  nodes:
    draft: { kind: model, output: notes }
    review:
      kind: subgraph
      state: { notes: append }
      graph:
        nodes:
          check: { kind: model, input: check, output: notes }
        edges: [{ from: start, to: check }]
    answer: { kind: model }
  edges:
    - { from: start, to: draft }
    - { from: draft, to: review }
    - { from: review, to: answer }
