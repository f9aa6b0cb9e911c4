export interface Login {
  key: string;
  /** Empty for the key's own. Only an operator may choose another. */
  tenant: string;
}

const ITEM = "longrun.login";

export function savedLogin(): Login {
  const saved = sessionStorage.getItem(ITEM) ?? localStorage.getItem(ITEM);
  return saved ? (JSON.parse(saved) as Login) : { key: "", tenant: "" };
}

/** Keeps a login for this tab, or with `remember` for this browser. */
export function saveLogin(login: Login, remember: boolean) {
  forgetLogin();
  (remember ? localStorage : sessionStorage).setItem(ITEM, JSON.stringify(login));
}

export function signOut() {
  forgetLogin();
  location.reload();
}

function forgetLogin() {
  sessionStorage.removeItem(ITEM);
  localStorage.removeItem(ITEM);
}

export function loginHeaders({ key, tenant }: Login = savedLogin()): Record<string, string> {
  return { ...(key && { authorization: `Bearer ${key}` }), ...(tenant && { "longrun-tenant": tenant }) };
}
