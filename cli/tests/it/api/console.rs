//! The web console, as the binary serves it to a real browser.

use super::langgraph::clients::{NODE, passes};

#[tokio::test]
async fn the_console_works_in_a_browser() {
    passes("js", "node", &NODE, "console.test.js").await;
}

#[tokio::test]
async fn the_consoles_pages_show_a_cluster() {
    passes("js", "node", &NODE, "console-pages.test.js").await;
}
