// One process, so that the topics run in turn: some stop a node.

import "./sdk/assistants.js";
import "./sdk/threads.js";
import "./sdk/runs.js";
import "./sdk/interrupts.js";
import "./sdk/streams.js";
import "./sdk/protocol.js";
import "./sdk/crons.js";
import "./sdk/store.js";
import "./sdk/failures.js";
