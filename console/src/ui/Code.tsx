import { toJsxRuntime } from "hast-util-to-jsx-runtime";
import bash from "highlight.js/lib/languages/bash";
import diff from "highlight.js/lib/languages/diff";
import go from "highlight.js/lib/languages/go";
import javascript from "highlight.js/lib/languages/javascript";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import rust from "highlight.js/lib/languages/rust";
import sql from "highlight.js/lib/languages/sql";
import typescript from "highlight.js/lib/languages/typescript";
import xml from "highlight.js/lib/languages/xml";
import yaml from "highlight.js/lib/languages/yaml";
import { createLowlight } from "lowlight";
import { memo } from "react";
import { Fragment, jsx, jsxs } from "react/jsx-runtime";

import { CopyButton } from "./CopyButton";

const lowlight = createLowlight({ bash, diff, go, javascript, json, python, rust, sql, typescript, xml, yaml });

/** Colouring more than this many characters would hold up the page. */
const COLOURED = 20_000;

export const Code = memo(function Code({ text, language = "" }: { text: string; language?: string }) {
  const coloured = text.length <= COLOURED && lowlight.registered(language);
  return (
    <div className="code">
      <pre tabIndex={0}>
        <code>{coloured ? toJsxRuntime(lowlight.highlight(language, text), { Fragment, jsx, jsxs }) : text}</code>
      </pre>
      <CopyButton text={text} />
    </div>
  );
});
