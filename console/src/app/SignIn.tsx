import { useMutation } from "@tanstack/react-query";

import { api } from "../api/clients";
import { loginHeaders, savedLogin, saveLogin } from "../api/login";
import { useTitle } from "../ui/Page";
import { Problem } from "../ui/states";
import { Brand } from "./Navigation";

export function SignIn() {
  useTitle("Sign in");
  const signIn = useMutation({
    async mutationFn(form: FormData) {
      const login = { key: String(form.get("key")).trim(), tenant: String(form.get("tenant")).trim() };
      await api.access.getCaller({}, { headers: loginHeaders(login) });
      saveLogin(login, form.has("remember"));
      // Nothing that another login loaded stays in memory.
      location.reload();
    },
  });
  return (
    <main className="sign-in">
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          signIn.mutate(new FormData(event.currentTarget));
        }}
      >
        <Brand />
        <h1>Sign in</h1>
        {savedLogin().key && <p className="notice warn">The key that was kept is no longer accepted.</p>}
        <label className="field">
          Key
          <input name="key" type="password" autoComplete="current-password" required autoFocus />
        </label>
        <label className="field">
          Tenant (optional, for operators)
          <input name="tenant" autoCapitalize="none" />
        </label>
        <label className="row">
          <input name="remember" type="checkbox" /> Stay signed in on this device
        </label>
        <Problem error={signIn.error} />
        <button className="primary" disabled={signIn.isPending}>
          Sign in
        </button>
        <p className="muted small">
          An admin makes a key with <code>longrun keys create</code>.
        </p>
      </form>
    </main>
  );
}
