"""Operations on the hub itself."""
