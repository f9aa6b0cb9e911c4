//! Longrun inside a program that has its own tool and rail: `cargo run --example refunds`.
//!
//! The agent is a graph of one call, so no model is needed. A model's calls pass the same rail.

use std::{collections::HashMap, error::Error};

use longrun::{
    AgentFile, Client, Longrun, async_trait,
    plugin::Failure,
    rail::{Decision, Moment, Point, Rail, Subject},
    tool::{Invocation, Tool, ToolError, ToolOutput, ToolSpec},
    v1::CreateRunRequest,
};
use serde_json::json;
use tokio::sync::Mutex;

const AGENT: &str = "
name: refunds
state: { answer: replace }
graph:
  nodes:
    pay:
      kind: tool
      tool: refund
      arguments: { amount: int(input) }
      on_error: continue
      writes: { answer: 'error == null ? result : error' }
  edges:
    - { from: start, to: pay }
    - { from: pay, to: end }
  output: state.answer
";

struct Refund {
    spec: ToolSpec,
    /// Receipts by call key. A real ledger stores the key in the transaction that pays.
    ledger: Mutex<HashMap<String, String>>,
}

#[async_trait]
impl Tool for Refund {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// A repeat finds its key in the ledger, and pays nothing.
    fn idempotent(&self) -> bool {
        true
    }

    async fn call(&self, call: Invocation) -> Result<ToolOutput, ToolError> {
        let mut ledger = self.ledger.lock().await;
        let receipt = format!("Refund {} paid {}.", ledger.len() + 1, call.arguments["amount"]);
        Ok(ToolOutput::text(ledger.entry(call.key).or_insert(receipt).clone()))
    }
}

/// Lets small refunds through, has a person approve larger ones, and denies the rest.
struct Ceiling;

#[async_trait]
impl Rail for Ceiling {
    fn name(&self) -> &str {
        "ceiling"
    }

    fn points(&self) -> &[Point] {
        &[Point::BeforeToolCall]
    }

    async fn on(&self, moment: &Moment<'_>) -> Result<Decision, Failure> {
        let amount = match moment.subject {
            Subject::Call(call, arguments) if moment.tool_name(call) == "refund" => &arguments["amount"],
            _ => return Ok(Decision::Proceed),
        };
        Ok(match amount.as_u64() {
            Some(..=100) => Decision::Proceed,
            Some(..=1000) => Decision::Suspend("it is over 100".into()),
            _ => Decision::Deny("it is over 1000".into()),
        })
    }
}

/// Asks for one refund, and approves it if need be. Returns what happened.
async fn refund(client: &Client, amount: &str) -> longrun::Result<String> {
    let mut story = format!("{amount}:");
    let mut run = client.run(CreateRunRequest::new("refunds", amount)).outcome().await?;
    while let Some(request) = run.requests.first() {
        story += &format!(" Approved, though {}.", request.reason);
        client.approve(request).await?;
        run = client.wait(&run.id).await?;
    }
    Ok(format!("{story} {}{}", run.output, run.stop_detail))
}

async fn three_refunds() -> Result<Vec<String>, Box<dyn Error>> {
    let spec = ToolSpec::new(
        "refund",
        "Pays an amount back.",
        json!({
            "type": "object",
            "properties": { "amount": { "type": "integer", "minimum": 1 } },
            "required": ["amount"],
        }),
    );
    let (tool, data) = (Refund { spec, ledger: Mutex::default() }, tempfile::tempdir()?);
    let longrun = Longrun::builder().data_dir(data.path()).tool(tool).rail(Ceiling).open().await?;
    longrun.start();

    let client = longrun.client();
    client.apply(&AgentFile::parse(AGENT)?).await?;
    let mut stories = Vec::new();
    for amount in ["20", "500", "5000"] {
        stories.push(refund(&client, amount).await?);
    }
    longrun.shutdown().await;
    Ok(stories)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    println!("{}", three_refunds().await?.join("\n"));
    Ok(())
}

#[tokio::test]
async fn it_prints_what_the_readme_shows() -> Result<(), Box<dyn Error>> {
    let readme = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/README.md"))?;
    let printed = three_refunds().await?.join("\n");
    assert!(readme.contains(&format!("```text\n{printed}\n```")), "{printed}");
    Ok(())
}
