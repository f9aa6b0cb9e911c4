import { memo, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";

import { Boundary } from "./Boundary";
import { Code } from "./Code";
import { isCostly } from "./costly";

/** A link that leaves the console. Any other address, such as a script or a path of the API, is only text. */
export function Outward({ href, children }: { href: unknown; children?: ReactNode }) {
  if (typeof href !== "string" || !/^(https?:\/\/|mailto:)/i.test(href)) return <span>{children}</span>;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

const COMPONENTS: Components = {
  a: ({ href, children }) => <Outward href={href}>{children}</Outward>,
  // Loading an image would send whatever a model put in its address.
  img: ({ src, alt }) => <Outward href={src}>[image{alt && `: ${alt}`}]</Outward>,
  pre({ node }) {
    const code = node?.children[0];
    if (code?.type !== "element") return null;
    const text = code.children.map((child) => (child.type === "text" ? child.value : "")).join("");
    const language = /language-(\S+)/.exec(String(code.properties.className))?.[1];
    return <Code text={text.replace(/\n$/, "")} language={language} />;
  },
  table: ({ children }) => (
    <div className="table">
      <table>{children}</table>
    </div>
  ),
};

/** Markdown from anyone. HTML in it is shown as text. */
export const Markdown = memo(function Markdown({ text }: { text: string }) {
  const plain = <div className="verbatim">{text}</div>;
  if (isCostly(text)) return plain;
  return (
    <Boundary place={text} fallback={plain}>
      <div className="markdown">
        <ReactMarkdown remarkPlugins={[remarkGfm]} components={COMPONENTS}>
          {text}
        </ReactMarkdown>
      </div>
    </Boundary>
  );
});
