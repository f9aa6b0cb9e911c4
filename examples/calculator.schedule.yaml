name: morning-sum
agent: calculator
input: What is 1234 * 5678? Use the tool.
cron: "0 9 * * mon-fri"
tz: Europe/Paris
timeout: 5m
thread_ttl: 7d # Each occurrence has a fresh thread, which goes a week later.
