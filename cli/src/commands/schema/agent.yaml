# JSON Schema, less what `complete` in mod.rs adds.
$schema: https://json-schema.org/draft/2020-12/schema
title: A Longrun agent
required: [name]
properties:
  name: { type: string, description: "Up to 64 letters, digits, - and _." }
  description: { type: string, description: "For people, and for the model of an agent that has this one as a subagent." }
  extends: { type: string, description: A template file that this one is laid over. }
  metadata: { type: object, description: "Any JSON map, for clients." }
  variant_of: { type: string, description: Makes this a name for that agent with another context. }
  context: { type: object, description: Defaults for the keys of a run's context. }
  model: { type: string, description: "provider/model, or default. Only a graph or a variant may leave it out." }
  instructions: { type: string, description: The system prompt. It may be a template over context and user. }
  tools: { items: { $ref: "#/$defs/tool" }, description: "Built-in tools, server.tool, or server.* for all of a server's." }
  sandbox:
    description: Shell and file tools, and where they run.
    anyOf: [{ $ref: "#/$defs/preset" }, { $ref: "#/$defs/sandbox" }]
  subagents: { items: { type: string }, description: Agents that it may give tasks to. }
  skills: { items: { type: string }, description: "Skills that it may load: name, name@3 or *." }
  profile: { enum: [react, deep], description: A named set of plugins. }
  plugins: { $ref: "#/$defs/plugins", description: "Each is true, false, or a map of settings." }
  rails: { items: { type: string }, description: "Rails of extensions: extension.rail or extension.*." }
  dynamic_graph_enabled: { type: boolean, description: Switches evolution on. }
  parameters: { $ref: "#/$defs/parameters", description: Sent to the model. }
  extra_body: { type: object, description: Top-level fields of each model request. }
  overridable: { items: { type: string }, description: "What a run may override: model, max_steps, a parameter, or extra_body.FIELD." }
  input_schema: { description: A JSON Schema for the input. }
  output_schema: { description: A JSON Schema for the output. }
  state: { $ref: "#/$defs/state", description: "The fields of the thread's state, each with its reducer." }
  graph: { $ref: "#/$defs/graph", description: "Nodes and edges, in the place of one loop." }
  budget:
    description: "For one run, with its children."
    properties:
      tokens: { type: integer, minimum: 0 }
      cost: { type: number }
  max_steps: { type: integer, minimum: 0, description: Model replies in one run. By default 100. }
  model_retries: { type: integer, minimum: 0, description: Further attempts at one model call. By default 8. }
  timeout: { $ref: "#/$defs/duration", description: The deadline of a run that sets none. }
  approvers: { $ref: "#/$defs/approvers", description: Who may approve its calls and pauses. }
  end_users: { type: boolean, description: "With false, no end user may start it themselves." }
  queue: { type: string, description: The pool of workers that its runs go to. }
  max_running: { type: integer, minimum: 0, description: How many of its runs may be running at once. }
$defs:
  duration: { type: string, pattern: "^ *[0-9].*[A-Za-zµ] *$", examples: [30s, 5m, 2h] }
  expression: { type: [string, number, boolean], description: A CEL expression. }
  names: { type: [string, array], items: { type: string } }
  approvers: { items: { type: string, examples: [user, "role:admin", "group:finance"] } }
  preset: { enum: [read_only, workspace_write, ask_first, read-only, workspace-write, ask-first] }
  reducer: { enum: [replace, append, union, merge, sum] }
  on_unknown_outcome: { enum: [retry, report, ask] }
  state:
    additionalProperties: { anyOf: [{ $ref: "#/$defs/reducer" }, { $ref: "#/$defs/field" }] }
  field:
    properties:
      reducer: { $ref: "#/$defs/reducer" }
      default: { description: Its value until it is written. }
  sandbox:
    properties:
      preset: { $ref: "#/$defs/preset" }
      profile: { type: string, description: One of the operator's profiles. }
      ignore: { items: { type: string } }
      setup: { type: string }
  parameters:
    properties:
      temperature: { type: number, description: From 0 to 2. }
      top_p: { type: number, description: From 0 to 1. }
      max_tokens: { type: integer, minimum: 0 }
      stop: { items: { type: string } }
      seed: { type: integer }
      reasoning_effort: { type: string }
      parallel_tool_calls: { type: boolean }
  tool:
    type: [string, object]
    required: [name]
    properties:
      name: { type: string }
      approval: { enum: [never, required], description: Whether a person approves each call. }
      approvers: { $ref: "#/$defs/approvers" }
      answer_within: { $ref: "#/$defs/duration", description: How long each request about this tool stays open. }
      timeout: { $ref: "#/$defs/duration", description: For one call. }
      on_unknown_outcome: { $ref: "#/$defs/on_unknown_outcome" }
      bind: { additionalProperties: { type: string }, description: "Arguments that are filled from user, context.PATH or secrets.NAME." }
      client:
        description: Makes it a tool that the client executes.
        properties:
          description: { type: string }
          parameters: { description: A JSON Schema for its arguments. }
  plugins:
    properties:
      task_loop:
        type: [boolean, object]
        properties:
          goal: { type: string }
          judge: { type: boolean, description: Whether a model judges each round. }
          model: { type: string }
          max_rounds: { type: integer, minimum: 0 }
          max_stalled_rounds: { type: integer, minimum: 0 }
          max_time: { $ref: "#/$defs/duration" }
          max_total_tokens: { type: integer, minimum: 0 }
      todos:
        type: [boolean, object]
        properties: {}
      subagents:
        type: [boolean, object]
        properties:
          max_depth: { type: integer, minimum: 0 }
          max_children: { type: integer, minimum: 0 }
          max_parallel: { type: integer, minimum: 0 }
          share_files: { type: boolean }
      compaction:
        type: [boolean, object]
        properties:
          window: { type: integer, minimum: 0, description: In tokens. }
          threshold: { type: number, description: The share of the window at which it starts. }
          keep: { type: number, description: The share that stays word for word. }
          model: { type: string }
      large_output:
        type: [boolean, object]
        properties:
          max_bytes: { type: integer, minimum: 0 }
      tool_search:
        type: [boolean, object]
        properties:
          threshold: { type: integer, minimum: 0 }
          results: { type: integer, minimum: 0 }
      loop_detection:
        type: [boolean, object]
        properties:
          warn_after: { type: integer, minimum: 0 }
          stop_after: { type: integer, minimum: 0 }
      title:
        type: [boolean, object]
        properties:
          model: { type: string }
      evolution:
        type: [boolean, object]
        properties:
          hints: { type: integer, minimum: 0 }
          min_runs: { type: integer, minimum: 0 }
      memory:
        type: [boolean, object]
        properties:
          namespace: { items: { type: string } }
          tools: { type: boolean }
          recall: { type: integer, minimum: 0 }
          recent: { type: integer, minimum: 0 }
          extract: { type: boolean }
          model: { type: string }
      fallback:
        type: [boolean, object]
        properties:
          models: { items: { type: string } }
          after: { type: integer, minimum: 0, description: Failures of one model before the next is tried. }
      guardrails:
        type: [boolean, object]
        properties:
          rules: { items: { $ref: "#/$defs/rule" } }
          default: { $ref: "#/$defs/action" }
  action: { enum: [allow, deny, ask] }
  rule:
    required: [when, action]
    properties:
      when: { $ref: "#/$defs/expression" }
      action: { $ref: "#/$defs/action" }
      reason: { type: string }
  graph:
    required: [nodes, edges]
    properties:
      nodes: { additionalProperties: { $ref: "#/$defs/node" } }
      edges: { items: { $ref: "#/$defs/edge" } }
      step_limit: { type: integer, minimum: 0, description: Super-steps in one run. By default 100. }
      output: { $ref: "#/$defs/expression" }
  edge:
    required: [from, to]
    properties:
      from: { $ref: "#/$defs/names", description: "Several make a join, which waits for all." }
      to: { $ref: "#/$defs/names" }
      when: { $ref: "#/$defs/expression" }
      otherwise: { type: boolean, description: Taken if no edge with a condition from the same place is. }
  node:
    description: Each kind takes only some of these keys.
    required: [kind]
    properties:
      kind: { enum: [agent, model, tool, human, map, subgraph, extension] }
      agent: { type: string }
      model: { type: string }
      instructions: { type: string }
      parameters: { $ref: "#/$defs/parameters" }
      tools: { items: { $ref: "#/$defs/tool" } }
      subagents: { items: { type: string } }
      skills: { items: { type: string } }
      profile: { enum: [react, deep] }
      plugins: { $ref: "#/$defs/plugins" }
      max_steps: { type: integer, minimum: 0 }
      input: { type: string }
      history: { type: boolean }
      output_schema: { description: A JSON Schema for its result. }
      state: { $ref: "#/$defs/state" }
      graph: { $ref: "#/$defs/graph" }
      tool: { $ref: "#/$defs/tool" }
      use: { type: string }
      arguments: { additionalProperties: { $ref: "#/$defs/expression" } }
      timeout: { $ref: "#/$defs/duration" }
      on_unknown_outcome: { $ref: "#/$defs/on_unknown_outcome" }
      question: { type: string }
      options: { items: { type: string } }
      answer_within: { $ref: "#/$defs/duration" }
      over: { $ref: "#/$defs/expression" }
      each: { $ref: "#/$defs/node" }
      concurrency: { type: integer, minimum: 0 }
      on_error: { enum: [fail, continue] }
      output: { type: string, description: The field of the state that its result is written to. }
      writes: { additionalProperties: { $ref: "#/$defs/expression" } }
      pause_before: { type: boolean }
      pause_after: { type: boolean }
