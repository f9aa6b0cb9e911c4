import { Check, Copy } from "lucide-react";
import { useState } from "react";

import { IconButton } from "./IconButton";

export function CopyButton({ text }: { text: string }) {
  const [copied, setCopied] = useState(false);
  // Only HTTPS and localhost have a clipboard.
  if (!isSecureContext) return null;
  return (
    <IconButton
      icon={copied ? Check : Copy}
      label={copied ? "Copied" : "Copy"}
      onClick={() => void navigator.clipboard.writeText(text).then(() => setCopied(true))}
      onBlur={() => setCopied(false)}
    />
  );
}
