"""The MQTT client link, a local broker, and its credentials."""
