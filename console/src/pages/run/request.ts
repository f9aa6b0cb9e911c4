// Reads the `request_json` of `GetModelRequest`.

interface Part {
  text?: string;
  image?: { url?: string };
}

interface Message {
  system?: string;
  user?: Part[];
  assistant?: { text?: string; reasoning?: string; calls?: { name: string; arguments: string }[] };
  tool?: { content: Part[]; is_error?: boolean };
}

interface Request {
  instructions: string;
  tools: { name: string }[];
  messages: Message[];
}

const joined = (parts: Part[]) => parts.map(({ text, image }) => text ?? `[image ${image?.url ?? "data"}]`).join("\n");

function turnOf(message: Message): { role: string; text: string } {
  const { system, user, assistant, tool } = message;
  if (user) return { role: "user", text: joined(user) };
  if (tool) return { role: tool.is_error ? "tool error" : "tool", text: joined(tool.content) };
  if (!assistant) return { role: "system", text: system ?? JSON.stringify(message) };
  const calls = assistant.calls?.map((call) => `${call.name}(${call.arguments})`) ?? [];
  const reasoning = assistant.reasoning && `[reasoning] ${assistant.reasoning}`;
  return { role: "assistant", text: [reasoning, assistant.text, ...calls].filter(Boolean).join("\n") };
}

export function readRequest(json: string) {
  const { instructions, tools, messages } = JSON.parse(json) as Request;
  return { instructions, tools, turns: messages.map(turnOf) };
}
