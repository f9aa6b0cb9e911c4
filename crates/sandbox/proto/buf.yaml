version: v2
lint:
  use: [STANDARD]
  # The one call is a conversation, in which either side asks and answers.
  except: [RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME]
breaking:
  use: [WIRE]
