cpdef list fetch(list values, device)
