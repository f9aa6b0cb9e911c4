import { createContext, useContext } from "react";

import type { Run } from "../../gen/longrun/v1/run_pb";
import type { Entry } from "../state/conversation";

/** What a row may offer. One that is missing cannot be done just now, or by this login. */
export interface Actions {
  edit?: (entry: Entry, text: string) => void;
  regenerate?: (entry: Entry) => void;
  fork?: (entry: Entry) => void;
  retry?: (run: Run) => void;
  resend?: (key: string) => void;
  discard?: (key: string) => void;
}

export const ActionsContext = createContext<Actions>({});

export const useActions = () => useContext(ActionsContext);
