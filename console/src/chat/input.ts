import { toJsonString } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";

import type { Input } from "../gen/longrun/v1/run_pb";
import { textOf } from "../ui/format";

/** A run's input, or its last message. */
export function inputText(input: Input | undefined): string {
  switch (input?.kind.case) {
    case "text":
      return input.kind.value;
    case "json":
      return toJsonString(ValueSchema, input.kind.value);
    case "messages":
      return textOf(input.kind.value.messages.at(-1)?.content ?? []);
    default:
      return "";
  }
}
